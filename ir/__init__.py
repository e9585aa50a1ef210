"""The intermediate representation: types, ops, a builder, a text form and an interpreter."""
