package cli

type healthCmd struct{}
