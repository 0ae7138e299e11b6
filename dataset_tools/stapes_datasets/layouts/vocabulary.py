"""Words that hint at what a folder or a part of a file name means. All are `name_key`s."""

from functools import lru_cache

from stapes_datasets.inspection import PartName
from stapes_datasets.text import name_key


def _words(text: str) -> frozenset[str]:
    return frozenset(map(name_key, text.split()))


_PARTS: dict[PartName, frozenset[str]] = {
    "train": _words("train training trn"),
    "validation": _words("validation val valid validate dev devel development"),
    "test": _words("test testing tst eval evaluation holdout"),
}


@lru_cache(maxsize=1 << 16)
def part_named(name: str) -> PartName | None:
    """Understands `Train`, `val_set`, `test data` and the like."""
    key = name_key(name)
    for filler in ("dataset", "set", "data", "split", "files", "audio", "list"):
        key = key.removesuffix(filler).removeprefix(filler).strip()
    return next((part for part, words in _PARTS.items() if key in words), None)


WEAK_SPEAKER_TAGS = _words("voice male female man woman boy girl child")
"""Followed by a number, these name a speaker or count takes."""

SPEAKER_TAGS = WEAK_SPEAKER_TAGS | _words("""
    speaker spk spkr sp talker person user usr subject subj participant actor reader student
    sprecher locuteur hablante 说话人 話者 диктор متحدث
""")
"""Followed by a number, these name a speaker."""

COUNTER_TAGS = _words("""
    take tk t rep repeat repetition trial try attempt sample samp clip rec record recording audio
    sound file track utt utterance seg segment chunk part session sess batch day run round set fold
    mic ch channel ver version num nr idx index snr aug speed pitch memo new untitled test
    img zoom tr aufnahme enregistrement prise grabación toma запись дубль 录音 録音 تسجيل
""")
"""Followed by a number, these count something other than speakers."""

VARIANT_TAGS = _words("seg segment chunk part aug snr speed pitch mic ch channel tr")
"""Followed by a number, these count the pieces or versions of one recording."""

UNITS = _words("db dba hz khz k kbps bit bits mm cm m ft ms sec deg pct bpm")
"""After a number, these make it a measure of how a take was made."""

ORIGINALS = _words("orig original raw unprocessed unmodified")
"""Whatever takes the place of one of these in other names is a version of the same take."""

CONDITIONS = _words("""
    m f male female man woman men women adult child kid kids young old
    loud soft quiet normal whisper whispered shout shouted slow fast high low medium mid short long
    near far close distant clean noisy noise dry wet reverb echo music indoor outdoor inside outside
    kitchen office car street home room bedroom bathroom garden studio lab cafe park
    phone iphone android laptop pc headset usb webcam tablet mono stereo left right front back l r
    raw orig original aug augmented processed trimmed norm normalized normalised edited final copy
    shift shifted stretch stretched pitched gain real synthetic synth tts good bad extra more misc
    wav wavs flac mp3 ogg m4a data recordings clips samples sounds positive negative pos neg
    morning afternoon evening night monday tuesday wednesday thursday friday saturday sunday
    happy sad angry neutral calm first second third fourth fifth last
    english german french spanish mandarin chinese arabic en de fr es zh ar
""")
"""How or where a take was made, which is not who made it."""

LABELS = _words("""
    zero one two three four five six seven eight nine ten eleven twelve twenty hundred
    yes no up down left right on off stop go start open close play pause next previous back forward
    backward ok okay cancel help hello hey hi bye wake sleep mute volume light lights lamp fan door
    turn lock unlock enter select menu call red green blue yellow black white apple banana orange
    unknown silence other background noise keyword wakeword
    dog cat bird cow rain wind bark siren alarm clap snap whistle cough sneeze knock glass engine
    happy sad angry neutral
    null eins zwei drei vier fünf sechs sieben acht neun ja nein links rechts hoch runter an aus
    auf zu stopp halt weiter zurück licht hallo
    zéro un deux trois quatre cinq sept huit neuf oui non gauche droite haut bas arrête bonjour
    cero uno dos tres cuatro cinco seis siete ocho nueve sí si arriba abajo izquierda derecha hola
    sim não sì destra sinistra tak nie evet hayır nee ναι όχι כן לא
    ноль один два три четыре пять да нет стоп вперёд вперед назад влево вправо вверх вниз так ні
    零 一 二 三 四 五 六 七 八 九 十 是 否 不 不是 上 下 左 右 开 关 停 停止 打开 关闭 开灯 关灯
    你好 再见 谢谢
    はい いいえ 네 예 아니요 아니오 हाँ हां नहीं
    نعم لا صفر واحد اثنان ثلاثة يمين يسار أعلى أسفل توقف قف افتح أغلق
""")
"""Common things to recognise."""

GIVEN_NAMES = _words("""
    aaron adam ahmed aisha alex alexander ali alice amir amy ana andrea andrew ann anna anne anton
    ben bill bob brian carl carla carlos carol charlie charlotte chen chloe chris claire dan dana
    daniel dave david diana diego dmitri ed elena eli elizabeth ella emily emma eric erik erin ethan
    eva eve fatima felix fiona frank fred gabriel george gina giulia grace greg hana hannah hans
    harry hassan heidi helen henry hiro hugo ian igor ines irene isabel ivan jack jacob james jan
    jane jean jen jennifer jess jim joe john jonas jose josé josh juan judy julia julie jürgen karen
    karl kate ken kevin kim lars laura lea lee lena leo li liam lily linda lisa luca lucas lucy luis
    luke marco maria maría marie mario mark martin mary matt max maya mei mia michael miguel mike
    mohamed mohammed muhammad nadia nick nicolas nina noah nora olga oliver olivia omar oscar pablo
    paul pedro peggy peter pierre priya rachel rahul raj ravi richard rob robert rosa ryan sam sara
    sarah simon sofia sophia sophie stefan steve sue susan ted theo thomas tim tina tom tony trent
    victor walter wang wei william yuki yusuf zhang zoe zoë
    анна иван мария ольга алексей дмитрий сергей елена أحمد محمد علي فاطمة سارة عمر مريم
""")
