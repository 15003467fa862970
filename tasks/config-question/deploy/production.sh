#!/bin/sh
export APP_PROFILE=live
export APP_BILLING_ATTEMPTS=8
export APP_PAYMENTS_ATTEMPTS=6
exec python3 -m app
