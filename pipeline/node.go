package pipeline

import "slices"

type nodeKind int

const (
	nullNode nodeKind = iota
	textNode
	listNode
	mapNode
	// brokenNode has been reported already, so decoders pass over it.
	brokenNode
)

// node is a YAML value with aliases and merge keys resolved. Scalars stay the
// text that was typed. Nodes are shared, so none changes once it is built.
type node struct {
	kind  nodeKind
	pos   Position
	text  string
	items []*node
	pairs []pair
	// nested is true for a list that was typed as an item of another.
	nested bool
	// args is what `args` means in the node's text. It is nil outside a template.
	args map[string]argument
	// weight estimates the cost of decoding the node with its aliases expanded.
	weight int
}

type pair struct {
	key, value *node
}

func (n *node) describe() string {
	switch n.kind {
	case listNode:
		return "a list"
	case mapNode:
		return "a mapping"
	case textNode:
		return "text"
	default:
		return "nothing"
	}
}

// get returns the value of a key, or nil where the key is absent or null.
func (n *node) get(key string) *node {
	for _, p := range n.pairs {
		if p.key.text == key && p.value.kind != nullNode {
			return p.value
		}
	}
	return nil
}

// without returns a mapping like n that lacks the given keys.
func (n *node) without(keys ...string) *node {
	trimmed := *n
	trimmed.pairs = slices.DeleteFunc(slices.Clone(n.pairs), func(p pair) bool {
		return slices.Contains(keys, p.key.text)
	})
	return &trimmed
}

// only returns a mapping like n that has none but the given keys.
func (n *node) only(keys ...string) *node {
	trimmed := *n
	trimmed.pairs = slices.DeleteFunc(slices.Clone(n.pairs), func(p pair) bool {
		return !slices.Contains(keys, p.key.text)
	})
	return &trimmed
}

// overlay lays top over base: mappings merge, and anything else is replaced.
// A null stays in place, so that it can also remove a variable set further out.
func overlay(base, top *node) *node {
	if base.kind != mapNode || top.kind != mapNode {
		return top
	}
	merged := &node{kind: mapNode, pos: top.pos, pairs: slices.Clone(base.pairs), weight: base.weight + top.weight}
	index := make(map[string]int, len(base.pairs))
	for i, p := range base.pairs {
		index[p.key.text] = i
	}
	for _, p := range top.pairs {
		if i, ok := index[p.key.text]; ok {
			merged.pairs[i] = pair{p.key, overlay(base.pairs[i].value, p.value)}
		} else {
			merged.pairs = append(merged.pairs, p)
		}
	}
	return merged
}
