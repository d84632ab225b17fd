package cli

type sqlCmd struct{}
