"""Native tasks. The decisions here are written apart from `runtime`, which `check` compares with them."""
