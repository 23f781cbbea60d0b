"""Checks that a graph computes what the user's function does.

`comparison` calls both and judges the difference, and `slopes` looks for a derivative that lacks a
term. With data, only some rows can be afforded. `coverage` chooses them, from those that lie on a
step (`ties`), have an extreme value that is used (`liveness`), or overflow an integer (`wrapping`).
"""
