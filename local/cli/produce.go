package cli

type produceCmd struct{}
