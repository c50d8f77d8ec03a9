package keys

// ReadAll returns the public keys in several files, in order.
func ReadAll(paths []string) ([]Public, error) {
	var all []Public
	for _, path := range paths {
		found, err := Read(path)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
