#!/bin/sh
# Ctrl-C goes to the whole process group. workerd must outlive it, so that calls already paid for can finish.
trap '' INT
exec "$TOLLGATE_WORKERD" "$@"
