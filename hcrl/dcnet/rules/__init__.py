"""Rules: primitives that are composed from typed tests and terms, and wired by the router."""
