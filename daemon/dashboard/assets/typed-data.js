// Typed data (EIP-712) in the form that wallets display correctly.

/**
 * The JSON for `eth_signTypedData_v4`. Wallets show each value as it is written, and MetaMask parses a permit's
 * deadline as decimal, so integers become decimal strings. The digest is unchanged.
 * @param {TypedData} typedData
 */
export function serializeTypedData({ types, primaryType, domain, message }) {
  /** @type {(type: string, value: any) => unknown} */
  function convertValue(type, value) {
    if (type.endsWith("]")) {
      const elementType = type.slice(0, type.lastIndexOf("["));
      return /** @type {unknown[]} */ (value).map((element) => convertValue(elementType, element));
    }
    if (/^u?int\d*$/.test(type)) return BigInt(value).toString();
    const fields = types[type]?.map((field) => [field.name, convertValue(field.type, value[field.name])]);
    return fields ? Object.fromEntries(fields) : value;
  }
  return JSON.stringify({
    types,
    primaryType,
    domain: { ...domain, chainId: Number(domain.chainId) },
    message: convertValue(primaryType, message),
  });
}
