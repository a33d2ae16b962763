"""Pictures with boxes. A reader for each format gives COCO's entries to one importer."""
