"""What results are compared with: formulas, stock torch, and the other frameworks."""
