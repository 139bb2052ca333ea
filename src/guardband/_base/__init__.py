"""What every layer needs: errors, checks at the door, safe writing and progress."""
