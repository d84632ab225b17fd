package cli

type initCmd struct{}
