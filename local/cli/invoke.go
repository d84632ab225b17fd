package cli

type invokeCmd struct{}
