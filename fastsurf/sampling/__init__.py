"""Ways of finding where on a ray to look: the occupancy grid, root finding, and stratified and importance sampling."""
