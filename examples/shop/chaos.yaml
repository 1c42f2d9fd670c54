name: shop
linearizable: true
# A new database for each scenario, on the PostgreSQL that PGHOST and its like name.
setup: createdb --host "${PGHOST:?}" "$CHAOS_NAME"
teardown: dropdb --force "$CHAOS_NAME"
start: DATABASE_URL="postgres:///$CHAOS_NAME" shop
ready: GET /healthz
create:  # a type for each shop, so that it is on the first page of its list
  - request: POST /shop-types
    json: {name: $key, position: 1}
    save: {type: id}
  - request: POST /shops
    json: &shop {slug: $key, name: "$value", address: High Street, type_id: $type}
    save: {id: id}
write:
  request: PUT /shops/$id
  json: *shop
reads:
  row: GET /shops/$id
  slug: GET /shops/by-slug/$key
  list: GET /shop-types/$type/shops
