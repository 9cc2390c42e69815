name: napari-spi
display_name: Single-pixel imaging
