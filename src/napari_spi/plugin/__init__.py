"""The napari plugin: readers, writers, samples and widgets."""
