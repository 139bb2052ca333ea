"""Results as documents, which are rendered as text or HTML, and their plots."""
