"""One small file for each thing that a result can say. `report/contents.py` lists them."""
