package cli

type offsetsCmd struct{}
