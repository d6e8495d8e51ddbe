#!/usr/bin/env bash
# Write docs/api.md from the comments in the headers
source tools/common.sh

(($# == 0)) || die "api takes no arguments"
need python3
reference=$(python3 tools/api_reference.py include)
printf '%s\n' "$reference" >docs/api.md
