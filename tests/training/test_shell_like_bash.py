"""The words that are read from a script are those that bash passes when it runs it."""

import os
import shutil
import subprocess

import pytest

from shardlens.training.shell import read

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")

FILES = {
    "bin/show": '#!/bin/sh\nfor word; do printf \'%s\\0\' "$word"; done >> "$LOG"\nprintf \'\\1\' >> "$LOG"\n',
    "bin/srun": '#!/bin/sh\nshift\nexec "$@"\n',
    "data/a.bin": "1",
    "data/a.idx": "",
    "data/b c.bin": "",
    "data/.hidden.bin": "",
    "data/deep/d.bin": "",
    "blend.txt": "0.3 web\n# none\n\n0.7  code  more\n",
    "env.sh": 'FROM=env\nWHERE=$(basename "${BASH_SOURCE[0]}")\nFIRST=${1:-none}\nreturn\nFROM=late\n',
    "inner.sh": '#!/bin/bash\nshow "$@" "${SEEN:-no}" "${HIDDEN:-no}"\nSEEN=changed\n',
}
# Scripts are parted by empty lines.
SCRIPTS = r"""
a=1 b='x  y'; show $a "$b" $b '$a' \$a "\$a \a \\" "" '' a"b"'c' $'t\tn\n\'' a#b "$"x $ "it's"

a=x b=y; show $a/$b.x $a$b/c$a-e ${a}_$b a\
b "c\
d" \
   e # no

B=x\ y; show "$B" `# a comment` \
  z `echo "a  b"` "`echo \"q\"`"

show a
\
show b

show a 2>&1 b >/dev/null c | cat; >/dev/null show d

A=(a # it's a comment (
  "b c" # --no
  --z=3 ); A+=(d); A[7]=h; A[5]=f; show "${A[@]}" ${A[@]} "${A[*]}" ${#A[@]} "${!A[@]}" $A ${A[-1]} ${#A[1]} "x${A[@]}y"

A=(a b c d); i=1; show "${A[@]:1:2}" ${A[i+1]} ${A[$i]} "${A[@]/#/p/}" "${A[@]/%/.x}" "${A[@]: -1}"; unset 'A[1]'
show "${A[@]}"

E=(); e=; show "${E[@]}" $e "$e" "$@" $* "${E[*]}" ${#E[@]} $# ${E[@]+"${E[@]}"} "${e:+x}"

declare -A M=([web]=0.3 ["a b"]=2); M[code]=7; k=web; show ${M[$k]} "${M[a b]}" ${M[code]} ${#M[@]} ${M[no]:-none}

p=/d/e.f/g.tar.gz; show ${p#*/} ${p##*/} ${p%.*} ${p%%.*} ${p/e/X} ${p//\//_} ${p//[a-e]} ${p#"/d"} ${p%x} ${#p} \
  ${p/*./}

p=abcdef i=1; show ${p:$i:2} ${p:i} ${p: -2} ${p:1:-1} ${p::2} ${p^^} ${p^} ${p:9}; q=AB; show ${q,,} ${q,} ${q@Q}

e=; show ${u:-a b} "${u:-a b}" ${u:-"a b"} ${e-x} ${e:-y} ${u+z} ${e+z} ${n:=5} $n ${u:-${v:-deep}} "${u:-'q'}" \
  ${n:+--n $n}

a=b b=c; L=(1 2); r='L[@]'; show ${!a} "${!r}"

a=7 b=08 c=a+1; show $((a/2)) $((-a/2)) $((-a%3)) $((2**10)) $((10#$b)) $((010+0x10)) $[a*2] $((c*2)) $((a>3?1:2)) \
  $((-2**2))

show $((1<<62<<1)) $((2**3**2)) $((1||1/0)) $((!0+~1)) $(( (1+2)*3 )) $((1,2)) $((5-2-1)) $((1--1)) $((3&1|4^1)) \
  $(( "1" + 2 ))

i=1; ((i++)); ((i+=3)); let i*=2 "j = i + 1"; ((n++)); m=$((m+1)); declare -i k=2*3; k+=1
show $i $j $n $m $k $((i--)) $((--i))

show {00..03} a{b,c{1,2}}d {3..1} {a..c} {1..9..4} {x} "{a,b}" {,x}y x{} ~ ~/a "~"; h=~/b; show $h

show data/*.bin data/*.none "data/*" data/?.[!b]* data/*/ */deep/*.bin; d=data; g='*.idx'; show "$d"/$g "$d/$g"

shopt -s nullglob globstar; show data/*.none data/**/*.bin; set -f; show data/*

for x in 1 2 3; do if [ $x = 1 ]; then show one; elif [[ $x -eq 2 ]]; then show two; else show other; fi; done

t() { if "$@"; then show yes; else show no; fi; }; t [ -f data/a.bin ]; t [ -d data/a.bin ]; t test -s data/a.idx
t [ a = a -a ! b = c ]; t [ -z "" -o a = b ]; t [ ]; t [ -n ]; t [ 2 -gt 10 ]; t [ \( a != a \) ]; t [ x -eq 1 ]

[ -z $U ] && show a; [ -n "$U" ] || show b; [ $U = x ] || show c; [ $U != x ] || show d; [ "x$U" = x ] && show e

v=llama-7b; [[ $v == llama* && ( -f no || $v != "llama*" ) ]] && show a
[[ $v =~ ^([a-z]+)-([0-9]+|x)b$ ]] && show ${BASH_REMATCH[2]}
[[ ! -v U ]] && show c; [[ $v =~ "a.7" ]] || show d; [[ -z $U ]] && show e

true && false || show a; false && show b; ! false && show c; ! true | false && show d; false; s=$?
show $s; ! { false; } && show e

for v in 7b 13b x "a b"; do case $v in 7b|8b) show s;; (1[0-9]b) show m;& "a b") show f;;& *) show d; esac; done

case x in
  # nothing
  a) ;;
  x)
    show "$(case y in y) echo in;; esac)"
    ;;
esac

for ((i=0; i<5; i++)); do ((i==1)) && continue; [ $i = 3 ] && break; show $i; done; for ((;;)); do break; done

for a in 1 2; do for b in 1 2; do [ $b = 2 ] && continue 2; [ $a = 2 ] && break 2; show $a$b; done; done; show end

i=0; while [ $i -lt 2 ]; do i=$((i+1)); done; until ((i>3)); do let i++; done; show $i

while read -r w p; do [[ -z $w || $w == \#* ]] && continue; B="$B $w $p"; done < blend.txt; show $B "$B"

n=0; cat blend.txt | while read l; do n=1; show "$l"; done; show $n; while read f; do show "$f"; done < <(ls data/*.bin)

set -- --a 1 --b=2 rest; while [ $# -gt 0 ]; do case $1 in --a) A=$2; shift 2;; --b=*) B=${1#*=}; shift;; *) break;
esac; done
show $A $B "$@"; set -- 1 "2 3" 4; for x; do show "$x"; done; show "${@:2}" "$*" ${10:-no}

x=g; f() { local x=$1 y; y=in; g; z=out; return 3; }; function g { show $x $y; }; f l; show $? $x ${y:-none} $z

f() { if (($1 <= 1)); then echo 1; return; fi; echo $(($1 * $(f $(($1 - 1))))); }; show $(f 5)

x=1; (x=2; show $x; exit; show no); { x=3; }; x=4 | true; x=5 & wait; show $x; ( (show a); show b )

source env.sh; show $FROM $WHERE $FIRST; . ./env.sh given; show $FIRST $#

cd data; show *.idx $(basename $PWD); pushd deep >/dev/null; show *; popd >/dev/null; cd ..
show "$(cd data && pwd)" $(pwd)

D=$(cd "$(dirname "${BASH_SOURCE[0]}")" &>/dev/null && pwd)
show $D $(dirname $(readlink -f $0)) $(realpath data/..) $(basename a/b.c .c)

x=1; read -r -d '' A <<EOF || true
  --a $x \
  --b "q" \$x
EOF
show $A; B=$(cat <<-'END'
<TAB>$x (it's
<TAB>END
); show "$B"

mapfile -t L < blend.txt; show "${L[@]}"; IFS=, read -ra P <<< "a,b,,c"; show "${P[@]}"
IFS=: read a b <<< "1:2:3"; show $a $b

v="a, b,,c"; IFS=,; show $v; A=(1 2); show "${A[*]}"; IFS=$'\n'; show $(cat blend.txt); unset IFS; show $v

show $(printf '%05d %s-%%\n' 3 a 4 b) $(seq 3) $(seq -w 8 10) $(seq -s, 0 2 4) $(seq -f %03g 1 2)
show $(expr 7 / 2 \* 3) $(< blend.txt)

printf -v n '%02d' 7; show $n "$(echo -n a; echo -e 'b\tc')" $(ls data) $(find data -name '*.bin' -type f | sort)

echo a > out; echo b >> out; cat <<EOF >> out
c
EOF
for x in d e; do echo $x; done >> out; show $(cat out); [ -f out ] && show there

C="show --a 'x y' --b \$v"; v=2; eval $C; eval "$C" more; $C; eval "w$v=3"; show $w2

export SEEN=1; HIDDEN=2; bash -c 'show ${SEEN:-no} ${HIDDEN:-no} $0 $1' a b; sh -ec "show $HIDDEN"
bash inner.sh x; show $SEEN

SEEN=2 ./inner.sh "a b"; env SEEN=3 bash inner.sh; show ${SEEN:-no}
srun -l bash -c "show 'a b' && :"; srun -l ./inner.sh z

x=1; bash <<EOF
y=2
show $x \$y
EOF

time show a; nohup show b; command show c; A=1 env B=2 show d; exec show e

export A=1 B="x y" C; declare -a L=(1 2); readonly R=1; v="p q"; export D=$v "E=5"; unset A; O+=" --x"
show ${A:-no} "$B" "$D" $E ${L[1]} $R $O

if true
then
  # a comment
  for x in a b
  do
    true &&
      show $x
  done
fi; if { true; } then show c; fi; f ()
{
  show f
}
f

echo 'show "$1"' > made.sh; bash made.sh a; show é "ü ß" {a,b}.$((1+1))
""".replace("<TAB>", "\t")


@pytest.mark.parametrize("text", SCRIPTS.strip().split("\n\n"), ids=lambda text: text[:30])
def test_the_words_are_those_of_bash(text, tmp_path):
    folder = tmp_path.resolve() / "run"
    for name, content in {**FILES, "train.sh": text + "\n"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
        (folder / name).chmod(0o755)
    log, path = tmp_path / "log", str(folder / "train.sh")
    environment = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "LOG": str(log), "HOME": "/home/me", "LC_ALL": "C"}
    script = read(path, {}, environment, str(folder))
    subprocess.run(["bash", path], cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    lines = [[word if word.doubt else word.text for word in call.words] for call in script.invocations]
    shown = [line[line.index("show") + 1 :] for line in lines if "show" in line]
    assert shown == [line.split("\0")[:-1] for line in log.read_text().split("\1")[:-1]]
    assert [call for call in script.invocations if call.doubt] == []
