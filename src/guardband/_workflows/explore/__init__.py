"""A menu of targets that are all certified together."""
