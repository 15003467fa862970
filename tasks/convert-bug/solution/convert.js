// Prints a Celsius temperature in Fahrenheit: node convert.js 100
function toFahrenheit(celsius) {
  return celsius * 9 / 5 + 32;
}

console.log(toFahrenheit(Number(process.argv[2])));
