// Inputs at the edges of formats and CEL functions. The API server says what the right answers are.

const UUIDS = [
  'a987fbc9-4bed-3078-cf07-9141ba07c9f3',
  '57B73598-8764-4AD0-A76A-679BB6640EB1',
  '987fbc974bed5078af079141ba07c9f3',
  '57b73598-8764-4ad0-c76a-679bb6640eb1',
  'a987fbc9',
];
const ISBNS = ['0321751043', '0-321-75104-3', '0321751044', '978-0321751041', '9780321751042', '080442957X'];
const NAMES = ['a', 'a-b', 'a.b', 'A', '-a', '1', 'a..b', 'a'.repeat(64)];
const ADDRESSES = [
  '1.2.3.4',
  '01.2.3.4',
  '1.2.3',
  '256.1.1.1',
  '::1',
  '::ffff:1.2.3.4',
  'fe80::1%eth0',
  '1::2::3',
  '00001::',
];

export const FORMAT_SAMPLES = Object.fromEntries(
  Object.entries({
    bsonobjectid: ['507f1f77bcf86cd799439011', '507f'],
    byte: ['YQ==', 'YQ', 'YWJj', 'Y-_j', 'YWJj\n', '===='],
    cidr: ['10.0.0.0/8', '10.0.0.1/32', '10.0.0.0/33', '010.0.0.0/08', '::/0', '::1/129', '10.0.0.0'],
    creditcard: ['4111 1111 1111 1111', '4111111111111112', '378282246310005'],
    date: ['2024-02-29', '2023-02-29', '2024-2-9', '2024-02-29T00:00:00Z', '0000-01-01'],
    'date-time': [
      ...['10:00:00Z', '10:00:00.123456789+02:00', '10:00:00', '24:00:00Z', '23:59:60Z', '10:00Z', '10:00:00,5z'].map(
        (time) => `2024-02-29T${time}`,
      ),
      '2024-02-29 10:00:00Z',
      '2024-02-30T10:00:00Z',
    ],
    duration: ['1h30m', '0', '1', '-1.5s', '1d', '3 weeks', 'P1D', '1y', 'soon', '1µs', '.5h'],
    email: ['a@b', 'a.b@example.com', 'A B <a@b.c>', 'a', 'a@', 'a b@c', '"a b"@c', 'a..b@c', 'a@b (c)', 'é@b'],
    hexcolor: ['#fff', 'FFAA00', '#ffff'],
    hostname: [...NAMES, 'example.com', 'a-b.example.com', 'ab-c', 'example.com.', 'a_b.com', 'bücher.de', '1.2.3.4'],
    ipv4: ADDRESSES,
    ipv6: ADDRESSES,
    isbn: ISBNS,
    isbn10: ISBNS,
    isbn13: ISBNS,
    'k8s-long-name': NAMES,
    'k8s-short-name': NAMES,
    mac: ['00:1a:2b:3c:4d:5e', '00-1A-2B-3C-4D-5E', '001a.2b3c.4d5e', '00:1a:2b:3c:4d', '00:1a-2b:3c:4d:5e'],
    password: ['anything'],
    rgbcolor: ['rgb(0, 128,255)', 'rgb(0,0,256)', 'rgb(0,0)'],
    ssn: ['111-22-3333', '111 22 3333', '111223333'],
    uri: [
      'http://a/b?c#d',
      '/a',
      'a/b',
      'mailto:a@b',
      'http://a b',
      'http://a/b c',
      'http://a:x',
      'http://[::1]:80',
      '*',
      'http://a/%zz',
      '//a',
      'a:',
      ':a',
    ],
    uuid: UUIDS,
    uuid3: UUIDS,
    uuid4: UUIDS,
    uuid5: UUIDS,
  }).map(([format, samples]) => [format, ['', ...samples]]),
);

const text = { type: 'string', maxLength: 50 };
const listOf = (items, more = {}) => ({ type: 'array', maxItems: 5, items, ...more });
const port = { type: 'object', required: ['name'], properties: { name: text, port: { type: 'integer' } } };

export const SAMPLE_FIELDS = {
  s: text,
  absent: text,
  nothing: { ...text, nullable: true },
  namespace: text,
  'a-b.c': text,
  i: { type: 'integer' },
  d: { type: 'number' },
  either: { 'x-kubernetes-int-or-string': true },
  wait: { ...text, format: 'duration' },
  at: { ...text, format: 'date-time' },
  day: { ...text, format: 'date' },
  data: { ...text, format: 'byte' },
  numbers: listOf({ type: 'integer' }),
  set: listOf(text, { 'x-kubernetes-list-type': 'set' }),
  ports: listOf(port, { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] }),
  map: { type: 'object', maxProperties: 5, additionalProperties: text },
};

export const SAMPLE_SPEC = {
  s: 'Héllo, 😀 world',
  nothing: null,
  namespace: 'shop',
  'a-b.c': 'x',
  i: 7,
  d: 2,
  either: '50%',
  wait: '90m',
  at: '2024-02-29T10:00:00+02:00',
  day: '2024-02-29',
  data: 'YWJj',
  numbers: [3, 1, 2],
  set: ['a', 'b'],
  ports: [{ name: 'http', port: 80 }, { name: 'dns' }],
  map: { a: 'x', 'b-c': 'y' },
};

/** One on each line. */
export const CEL_SAMPLES = String.raw`
has(self.s) && !has(self.absent)
has(self.nothing)
self.absent == 'x'
self.absent != 'x'
self.absent == 'x' || true
self.absent == 'x' ? true : true
self.__namespace__ == 'shop' && self.a__dash__b__dot__c == 'x'
self.namespace == 'shop'
has(self.ports[0].port) && !has(self.ports[1].port)
has(self.map.a) && !has(self.map.z) && 'b-c' in self.map && self.map['b-c'] == 'y'
self.?absent.orValue('x') == 'x' && self.?s.hasValue() && !self.map[?'z'].hasValue()
self.?absent in [optional.none()] && self.?i in [optional.of(7)]
self.?absent.or(self.?namespace).value() == 'shop'
self.?i.optMap(n, n + 1).value() == 8 && !self.?absent.optFlatMap(x, optional.of(x)).hasValue()
!optional.ofNonZeroValue('').hasValue() && optional.ofNonZeroValue(self.i).hasValue()
self.ports[?5].?port.orValue(1) == 1
self.numbers.first().value() == 3 && self.numbers.last().value() == 2
self.i / 2 == 3 && self.i % 2 == 1 && -self.i == -7 && self.i - 1 - 1 == 5
self.i / 0 == 0
self.i * 9223372036854775807 > 0
self.i + 9223372036854775807 > 0
self.d / 4.0 == 0.5 && self.d > 1 && self.i >= 6.5 && 1u < self.i
type(self.d) == double && type(self.i) == int && type(self.either) == string && type(self.numbers) == list
self.either == 50
self.either != 50 && self.either.matches('^\\d+%$')
int('12') == 12 && int(2.9) == 2 && double(self.i) == 7.0 && string(self.i) == '7' && uint(1) == 1u && bool('true')
int(self.s) > 0
string(1.5) == '1.5' && string(true) == 'true' && string(b'a') == 'a' && bytes('a') == b'a'
size(self.s) == 14 && self.s.size() == 14 && size(self.map) == 2 && size(self.data) == 3
self.s.contains('😀') && self.s.startsWith("Hé") && self.s.endsWith('''world''')
self.s.matches('(?i)^h\\pL+') && self.s.matches(r'\x{1F600}') && matches(self.s, '[[:upper:]]')
'a\n'.matches('^a$')
self.s.charAt(7) == '😀' && self.s.indexOf('w') == 9 && self.s.lastIndexOf('l') == 12 && self.s.indexOf('l', 4) == 12
self.s.substring(7, 8) == '😀' && self.s.substring(14) == ''
self.s.substring(15) == ''
self.s.lowerAscii() == 'héllo, 😀 world' && self.s.upperAscii() == 'HéLLO, 😀 WORLD'
'a.b.c'.split('.') == ['a', 'b', 'c'] && 'a.b.c'.split('.', 2) == ['a', 'b.c'] && ''.split('.') == ['']
'aaa'.replace('a', '$&') == '$&$&$&' && 'aaa'.replace('a', 'b', 2) == 'bba' && ' a\t'.trim() == 'a'
self.set.join('-') == 'a-b' && self.set.join() == 'ab' && strings.quote('a"') == '"a\\""'
'%s:%d %.1f'.format([self.namespace, self.i, 1.26]) == 'shop:7 1.3'
self.s.find('l+') == 'll' && 'a1b22'.findAll('\\d+') == ['1', '22'] && 'a1b22'.findAll('\\d', 1) == ['1']
'a' < 'b' && 'a' + 'b' == 'ab' && self.numbers + [4] == [3, 1, 2, 4]
self.numbers.all(n, n > 0) && self.numbers.exists(n, n == 2) && self.numbers.exists_one(n, n > 2)
self.numbers.filter(n, n > 1).map(n, n * 2) == [6, 4] && self.numbers.map(n, n > 2, n) == [3]
self.ports.all(p, p.port > 0)
self.ports.exists(p, p.port > 0)
self.map.all(k, self.map[k].size() == 1) && self.map.filter(k, k == 'a') == ['a']
self.map.all(k, v, v.size() == 1) && self.numbers.exists(i, n, i == 1 && n == 1) && self.numbers.existsOne(i, n, i == 0)
self.numbers.transformList(i, n, i + n) == [3, 2, 4] && self.numbers.transformList(i, n, i > 1, n) == [2]
self.map.transformMap(k, v, v + k)['a'] == 'xa' && self.map.transformMapEntry(k, v, {v: k})['x'] == 'a'
self.numbers[3] == 0
self.numbers.sum() == 6 && self.numbers.min() == 1 && self.numbers.max() == 3 && !self.numbers.isSorted()
self.numbers.indexOf(1) == 1 && self.numbers.lastIndexOf(9) == -1 && 2 in self.numbers && !(9 in self.numbers)
sets.contains(self.set, ['a']) && sets.equivalent(self.set, ['b', 'a', 'a']) && !sets.intersects(self.set, ['c'])
self.set == ['b', 'a']
self.numbers == [1, 2, 3]
size(self.set + ['a', 'c']) == 3 && size(self.ports + self.ports) == 2
self.ports[0] != self.ports[1] && {'a': 1} == {'a': 1} && {1: 'a'}[1] == 'a'
self.wait == duration('1h30m') && self.wait > duration('1h') && self.wait.getMinutes() == 90 && self.wait.getHours() == 1
duration('1.5s') + duration('500ms') == duration('2s') && duration('1ms') < duration('1s') && duration('0') == duration('0s')
duration('-1.5s') < duration('-1s') && duration('1s') - duration('1500ms') == duration('-500ms')
duration('1500us') > duration('1ms') && duration('1ns') > duration('0s')
duration(self.namespace) > duration('0s')
self.at == timestamp('2024-02-29T08:00:00Z') && self.day < self.at && self.at - self.day == duration('8h')
self.at + self.wait > self.at && self.day.getFullYear() == 2024 && self.day.getMonth() == 1 && self.day.getDayOfWeek() == 4
self.at.getHours('Europe/Berlin') == 9 && int(self.day) == 1709164800 && string(self.day) == '2024-02-29T00:00:00Z'
self.at.getHours('+03:00') == 11 && self.at.getDate('-09:00') == 28
self.at.getHours() == 8
self.data == b'abc'
isURL('https://a/b') && !isURL('a/b') && url('https://u@a:80/b c?x=1&x=2').getHost() == 'a:80'
url('https://[::1]:80/b c').getHostname() == '::1' && url('https://a/b c').getEscapedPath() == '/b%20c'
url('https://a:80/?x=1&x=2').getQuery()['x'] == ['1', '2'] && url('https://a').getPort() == '' && url('/a').getScheme() == ''
url(self.s).getHost() == ''
isIP('1.2.3.4') && !isIP('01.2.3.4') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%eth0') && ip('::1').family() == 6
ip.isCanonical('2001:db8::1') && !ip.isCanonical('2001:DB8::1') && string(ip('2001:db8:0::1')) == '2001:db8::1'
ip('127.0.0.2').isLoopback() && ip('::').isUnspecified() && ip('fe80::1').isLinkLocalUnicast() && ip('10.0.0.1').isGlobalUnicast()
ip('ff02::1').isLinkLocalMulticast() && !ip('224.0.1.1').isGlobalUnicast() && ip('::1') == ip('0::1')
isCIDR('10.0.0.1/8') && !isCIDR('10.0.0.0/33') && cidr('10.0.0.1/8').masked() == cidr('10.0.0.0/8')
cidr('10.0.0.0/8').containsIP('10.1.1.1') && !cidr('10.0.0.0/8').containsIP(ip('::1')) && cidr('::/0').prefixLength() == 0
cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/16').containsCIDR(cidr('10.0.0.0/8')) && cidr('10.0.0.1/8').ip() == ip('10.0.0.1')
isQuantity('1.5Gi') && isQuantity('1e3') && !isQuantity('1GB') && !isQuantity('') && !isQuantity('1 G')
isQuantity('Gi')
quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').isLessThan(quantity('1')) && quantity('1k').compareTo(quantity('1000')) == 0
quantity('1k') == quantity('1000') && quantity('1Ki').asInteger() == 1024 && quantity('500m').asApproximateFloat() == 0.5
quantity('1').add(2).sub(quantity('1')).asInteger() == 2 && sign(quantity('-1')) == -1 && !quantity('1.5').isInteger()
quantity('1000m').isInteger()
isSemver('1.2.3-a+b') && !isSemver('v1.2.3') && !isSemver('1.2') && isSemver('v01.2', true) && semver('1.2.3').minor() == 2
semver('1.10.0').isGreaterThan(semver('1.9.0')) && semver('1.0.0-a').compareTo(semver('1.0.0')) == -1
!format.dns1123Label().validate('shop').hasValue() && format.dns1035Label().validate('1a').hasValue()
format.qualifiedName().validate('a.b/C_d') in [optional.none()] && format.labelValue().validate('a b').hasValue()
format.named('uuid').hasValue() && format.uuid().validate('a').hasValue() && !format.named('x').hasValue()
!format.dns1123SubdomainPrefix().validate('a.b-').hasValue() && format.dns1123Subdomain().validate('a.b-').hasValue()
self.s != oldSelf.s
self.s != 'oldSelf' && false
(self.i > 5 ? 1 : 0) + (has(self.absent) ? 1 : 0) == 1 // one of them
[has(self.s), has(self.absent)].filter(x, x).size() == 1 && dyn(self.i) == 7.0
`
  .trim()
  .split('\n');

const each = (texts, make) => texts.split('|').map(make);

/** An error makes a rule false, so this rule tells whether the expression can be evaluated. */
const evaluates = (expression) => `[${expression}].size() == 1`;

/** The API server would convert a constant when it compiles the rule, and refuse the CRD. */
const converts = (type, constant) => evaluates(`${type}(self.i > 0 ? ${constant} : ${constant})`);

export const CONVERSION_SAMPLES = [
  ...each(
    '| |+7|-0|007|0b1|0o7|0x1f|1e3|1.0|1_0|9223372036854775807|9223372036854775808|000000000000000000000001',
    (text) => [converts('int', `'${text}'`), converts('uint', `'${text}'`)],
  ),
  ...each('|.|1.|.5|+1e3|1e|0x10|0b1|0x1p-2|1_0|1__0|1e999|1e-999|-Inf|infinity|+nan|NaN| 1', (text) =>
    converts('double', `'${text}'`),
  ),
  ...each('-0.5|9.3e18|-9223372036854775808.0|1.9e19', (number) => [converts('int', number), converts('uint', number)]),
  ...each(
    '1000000.0 1e+06|999999.5 999999.5|1234567.0 1.234567e+06|0.0001 0.0001|0.00001 1e-05|-1e100 -1e+100|self.d 2',
    (pair) => `string(${pair.replace(' ', ") == '")}'`,
  ),
  ...each('99Ti|100Ti|099Ti|1Pi|99999Gi|100000Gi|1.0Ki|1.5k|9E|10E|999999999999999999|1000000000000000000', (text) => [
    `quantity('${text}').isInteger()`,
    evaluates(`quantity('${text}').asInteger()`),
  ]),
  "quantity('1').add(quantity('0m')).isInteger()",
  "quantity('0m').add(1).isInteger()",
  "quantity('100Ti').sub(quantity('99Ti')).isInteger()",
  "quantity('8Ei') == quantity('9Ei')",
  "double('0x1.8p1') == 3.0 && int('+7') == 7 && string(duration('1ns')) == '0.000000001s'",
  "'%s'.format([999999.5]) == '999999.5'",
  converts('int', '18446744073709551615u'),
  converts('uint', '-1'),
  converts('string', String.raw`b'\xff'`),
  converts('timestamp', '253402300800'),
].flat();

/** Each is the schema of a number, and a value for it. Kubernetes checks such formats from 1.36 on. */
export const NUMBER_FORMAT_SAMPLES = [
  ...[2 ** 31 - 1, 2 ** 31, -(2 ** 31), -(2 ** 31) - 1].map((value) => [{ type: 'integer', format: 'int32' }, value]),
  ...[3.4e38, 3.5e38, -3.5e38, 1e-60].map((value) => [{ type: 'number', format: 'float' }, value]),
  [{ type: 'integer', format: 'int64' }, 2 ** 31],
  [{ type: 'number', format: 'int32' }, 2 ** 31],
  [{ type: 'number', format: 'double' }, 3.5e38],
  [{ type: 'integer', format: 'int32', maximum: 2 ** 31 - 1 }, 1],
  [{ type: 'integer', format: 'int32', maximum: 2 ** 32 - 1 }, 1],
  [{ type: 'integer', format: 'int32', minimum: -(2 ** 32) }, 1],
  [{ type: 'integer', format: 'int32', minimum: 0.5 }, 1],
  [{ type: 'integer', minimum: 0.5 }, 1],
  [{ type: 'integer', format: 'int64', minimum: -(2 ** 64) }, 1],
  [{ type: 'number', format: 'float', maximum: 1e39 }, 0.5],
];
