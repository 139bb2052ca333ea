"""The fields of a certificate, and the formats in which guardband stores things."""
