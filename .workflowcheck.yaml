decls:
  # The checker trusts Sprintf, and this is the same formatting into a strings.Builder.
  fmt.Fprintf: false
