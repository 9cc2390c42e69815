"""Scenes to train networks on: generated ones, and crops of a folder of images."""
