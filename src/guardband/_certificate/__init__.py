"""What a certificate holds, how its rule decides, how it reads and how it is stored."""
