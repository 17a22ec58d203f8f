"""Times image preprocessing beside torchvision and its peers."""
