"""Sets of labels and segmentation masks."""
