// Each command is a line: a letter, a tag and an exposure in microseconds.
//   F  answer the largest reading
//   R  answer the mean over one exposure
//   T  answer as F, and then as R at each rising edge, until the next command
// Each answer is a line: #, the command's tag, a space and a number.

const int SIGNAL_PIN = A0;
const int TRIGGER_PIN = 2;  // it must have an interrupt
const long LARGEST = 1023;  // 4095 on an ESP32

volatile bool pulsed = false;
bool armed = false;
unsigned long tag = 0, exposure = 0;
char line[32];
byte length = 0;

void onPulse() { pulsed = true; }

long convert() { return analogRead(SIGNAL_PIN); }  // change this for an external converter

float expose() {
  unsigned long start = micros(), count = 0;
  long long sum = 0;
  do {
    sum += convert();
    count++;
  } while (micros() - start < exposure);
  return (float)sum / count;
}

void answer(float value) {
  Serial.print('#');
  Serial.print(tag);
  Serial.print(' ');
  Serial.println(value, 3);
}

void obey() {
  char letter = line[0], *rest;
  if (letter != 'F' && letter != 'R' && letter != 'T') return;
  tag = strtoul(line + 1, &rest, 10);
  exposure = strtoul(rest, NULL, 10);
  armed = letter == 'T';
  pulsed = false;
  answer(letter == 'R' ? expose() : LARGEST);
}

void setup() {
  Serial.begin(115200);
  pinMode(TRIGGER_PIN, INPUT);
  attachInterrupt(digitalPinToInterrupt(TRIGGER_PIN), onPulse, RISING);
}

void loop() {
  if (armed && pulsed) {
    answer(expose());
    pulsed = false;  // a pulse that came meanwhile is dropped, since its exposure would be late
  }
  while (Serial.available()) {
    char c = Serial.read();
    if (c == '\n') {
      line[length] = 0;
      length = 0;
      obey();
    } else if (length < sizeof(line) - 1) {
      line[length++] = c;
    }
  }
}
