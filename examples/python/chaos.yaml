name: prices
start: /usr/bin/python3 app.py "$CHAOS_DIR/prices.db"  # it reads $PORT and $REDIS_URL
write:
  request: PUT /products/$key
  json: {price: $value}
reads:
  product: GET /products/$key
