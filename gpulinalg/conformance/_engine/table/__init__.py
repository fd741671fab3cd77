"""Derives the kit's cases, sentinels and error exits from the table in `gpulinalg._routines`.

A declaration and a `Judge` give a menu of choices (`menus`). One pick from each becomes a case
(`building`, `error_exits`). After the call, the judge sees dense matrices (`call`, `layouts`).
"""
