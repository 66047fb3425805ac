"""Presents a fitted model: its text summary, its HTML report, its plots and the files of its folder."""
