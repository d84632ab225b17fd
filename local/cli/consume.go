package cli

type consumeCmd struct{}
