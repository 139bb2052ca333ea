"""What every layer needs: errors, input checks, atomic writing and a progress bar."""
