"""Scores the solver and its verdict, through the public interface alone."""
