"""Charts, and the page that shows them."""
