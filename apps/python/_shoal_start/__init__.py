"""What comes before Shoal's libraries load. It is apart from `shoal`, since importing that loads them."""
