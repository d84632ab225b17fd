package cli

type resetCmd struct{}
