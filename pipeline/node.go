package pipeline

import "slices"

type nodeKind int

const (
	nullNode nodeKind = iota
	textNode
	listNode
	mapNode
	// brokenNode stands for a value whose mistake is reported already, so decoders skip it without a further problem.
	brokenNode
)

// node is a YAML value with its aliases and merge keys resolved. Every scalar stays the text that was typed. Jobs share
// nodes, so a node is never changed once it is built.
type node struct {
	kind nodeKind
	pos  Position
	// Only the one of these three that belongs to the kind is set.
	text  string
	items []*node
	pairs []keyValue
	// nested is true for a list that was typed as an item of another list.
	nested bool
	// args is what `args` means in the node's expressions. It is nil outside a template.
	args map[string]argument
	// weight estimates the work of decoding the node, with its aliases expanded. See maxWeight.
	weight int
}

// keyValue is one entry of a mapping.
type keyValue struct {
	key, value *node
}

// describe names the node's kind in a message.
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

// asList returns the items of a list. Any other node counts as a list with that one item.
func (n *node) asList() []*node {
	if n.kind == listNode {
		return n.items
	}
	return []*node{n}
}

// get returns the value of a key, or nil if the key is absent or null.
func (n *node) get(key string) *node {
	for _, pair := range n.pairs {
		if pair.key.text == key && pair.value.kind != nullNode {
			return pair.value
		}
	}
	return nil
}

// without returns a copy of a mapping that lacks the given keys.
func (n *node) without(keys ...string) *node {
	return n.deletePairs(func(pair keyValue) bool { return slices.Contains(keys, pair.key.text) })
}

// only returns a copy of a mapping that has none but the given keys.
func (n *node) only(keys ...string) *node {
	return n.deletePairs(func(pair keyValue) bool { return !slices.Contains(keys, pair.key.text) })
}

func (n *node) deletePairs(unwanted func(keyValue) bool) *node {
	copied := *n
	copied.pairs = slices.DeleteFunc(slices.Clone(n.pairs), unwanted)
	return &copied
}

// withArguments returns a deep copy of a template's node for one use of the template. In the copy, expressions read
// args, and each position also refers to the `uses` at usedAt.
func (n *node) withArguments(args map[string]argument, usedAt *Position) *node {
	copied := *n
	copied.args = args
	copied.pos.UsedAt = usedAt

	copied.items = make([]*node, len(n.items))
	for i, item := range n.items {
		copied.items[i] = item.withArguments(args, usedAt)
	}
	copied.pairs = make([]keyValue, len(n.pairs))
	for i, pair := range n.pairs {
		copied.pairs[i].key = pair.key.withArguments(args, usedAt)
		copied.pairs[i].value = pair.value.withArguments(args, usedAt)
	}
	return &copied
}

// overlay lays top over base. Two mappings merge key by key, and in every other case top replaces base. A null stays
// in the result, so that it can also remove a variable that is set further out.
func overlay(base, top *node) *node {
	if base.kind != mapNode || top.kind != mapNode {
		return top
	}
	index := make(map[string]int, len(base.pairs))
	for i, pair := range base.pairs {
		index[pair.key.text] = i
	}

	merged := &node{kind: mapNode, pos: top.pos, pairs: slices.Clone(base.pairs), weight: base.weight + top.weight}
	for _, pair := range top.pairs {
		if i, ok := index[pair.key.text]; ok {
			merged.pairs[i] = keyValue{key: pair.key, value: overlay(base.pairs[i].value, pair.value)}
		} else {
			merged.pairs = append(merged.pairs, pair)
		}
	}
	return merged
}
