package cli

type deadLettersCmd struct{}
