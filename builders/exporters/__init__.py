"""Exporters: a dataset as Parquet, JSON Lines, plain files, COCO or YOLO."""
