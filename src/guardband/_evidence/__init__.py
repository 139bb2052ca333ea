"""The labelled rows in the forms that the tests need, and the sampling designs."""
