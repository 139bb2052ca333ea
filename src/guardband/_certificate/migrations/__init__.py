"""Opening what earlier releases stored. The code that writes never imports this folder."""
