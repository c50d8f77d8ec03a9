// Package certs makes and loads the certificates for mutual TLS. A folder holds
// ca.pem, cert.pem and key.pem, as for Docker's and BuildKit's own clients.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	authorityFile   = "ca.pem"
	certificateFile = "cert.pem"
	keyFile         = "key.pem"

	// validity is how long the certificate of a host or a client lasts.
	validity = 825 * 24 * time.Hour
	// authorityYears is how long the certificate of the authority lasts.
	authorityYears = 10
)

// Load returns the TLS settings in a folder. They suit both a host and a client: each end shows its certificate,
// and demands a certificate from the same authority of the other end.
func Load(dir string) (*tls.Config, error) {
	own, authorities, err := read(dir)
	if err != nil {
		return nil, fault.Mistake(fmt.Errorf("TCP needs mutual TLS, and %s lacks its files: %w", dir, err),
			"make them with `ingot daemon certs`, and name their folder with --tls")
	}
	return &tls.Config{
		Certificates: []tls.Certificate{own},
		RootCAs:      authorities,
		ClientCAs:    authorities,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		MinVersion:   tls.VersionTLS12,
		NextProtos:   []string{"h2"},
	}, nil
}

func read(dir string) (own tls.Certificate, authorities *x509.CertPool, err error) {
	own, err = readKeyPair(dir)
	if err != nil {
		return own, nil, err
	}
	data, err := os.ReadFile(filepath.Join(dir, authorityFile))
	if err != nil {
		return own, nil, err
	}
	authorities = x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(data) {
		return own, nil, errors.New(authorityFile + " holds no certificate")
	}
	return own, authorities, nil
}

func readKeyPair(dir string) (tls.Certificate, error) {
	return tls.LoadX509KeyPair(filepath.Join(dir, certificateFile), filepath.Join(dir, keyFile))
}

// Issue makes a certificate for a host that has the given DNS names or addresses, in a folder of dir that is
// called after the first name. It also makes dir/authority and dir/client if they are missing. It replaces
// nothing, and returns the folders that it made.
func Issue(dir string, names []string) (made []string, err error) {
	issue := func(folder string, template x509.Certificate, authority *tls.Certificate) error {
		if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := write(folder, template, authority); err != nil {
			// The next try would take a half-filled folder for a whole one.
			_ = os.RemoveAll(folder)
			return fault.Writing(folder, err)
		}
		made = append(made, folder)
		return nil
	}

	authorityDir := filepath.Join(dir, "authority")
	if err := issue(authorityDir, authorityTemplate(), nil); err != nil {
		return made, err
	}
	authority, err := readKeyPair(authorityDir)
	if err != nil {
		return made, err
	}

	client := leafTemplate("client", x509.ExtKeyUsageClientAuth)
	clientErr := issue(filepath.Join(dir, "client"), client, &authority)
	hostErr := issue(filepath.Join(dir, names[0]), hostTemplate(names), &authority)
	return made, errors.Join(clientErr, hostErr)
}

func authorityTemplate() x509.Certificate {
	return x509.Certificate{
		Subject:               pkix.Name{CommonName: "Ingot build hosts " + rand.Text()[:8]},
		NotAfter:              time.Now().AddDate(authorityYears, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
}

func leafTemplate(name string, usage x509.ExtKeyUsage) x509.Certificate {
	return x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotAfter:    time.Now().Add(validity),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{usage},
	}
}

func hostTemplate(names []string) x509.Certificate {
	host := leafTemplate(names[0], x509.ExtKeyUsageServerAuth)
	for _, name := range names {
		if address := net.ParseIP(name); address != nil {
			host.IPAddresses = append(host.IPAddresses, address)
		} else {
			host.DNSNames = append(host.DNSNames, name)
		}
	}
	return host
}

// write fills a folder with a new key, its certificate and the authority's certificate. If authority is nil, the
// certificate signs itself.
func write(folder string, template x509.Certificate, authority *tls.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: &template, PrivateKey: key}
	}
	// Another machine's clock may be behind.
	template.NotBefore = time.Now().Add(-24 * time.Hour)
	certificate, err := x509.CreateCertificate(rand.Reader, &template, authority.Leaf, key.Public(),
		authority.PrivateKey)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	issuer := certificate
	if len(authority.Certificate) > 0 {
		issuer = authority.Certificate[0]
	}

	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	files := []struct {
		name    string
		content []byte
	}{
		// The ignore file keeps the key out of commits and out of the source of jobs, so it is written first.
		{".gitignore", []byte("*\n")},
		{keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})},
		{certificateFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})},
		{authorityFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer})},
	}
	for _, file := range files {
		if err := os.WriteFile(filepath.Join(folder, file.name), file.content, 0o600); err != nil {
			return err
		}
	}
	return nil
}
