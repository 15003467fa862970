// All amounts are in cents.
const FREE_SHIPPING_FROM = 5000;
const FLAT_RATE = 499;

function shipping(subtotal) {
  if (subtotal === 0) return 0;
  return subtotal >= FREE_SHIPPING_FROM ? 0 : FLAT_RATE;
}

module.exports = { shipping };
