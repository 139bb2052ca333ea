"""The version of guardband, which every certificate records."""

VERSION = "0.3.0"
