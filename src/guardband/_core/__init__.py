"""What every layer needs: errors, argument checks, metrics, requirements and the option table."""
