import pytest

from jointpls import limits

HEADER = "group,chromosome,start,end,strand\n"
GENES = HEADER + "A,1,101,2000,+\nB,X,100000,100500,-\n"
BED = "chr1\t100\t2000\tA\t0\t+\nchrX\t99999\t100500\tB\t0\t-\n"
BIM = "1\trs1\t0\t101\tA\tG\n23\trs2\t0.5\t300\tC\tT\n"


def gtf(*lines):
    return "".join(
        f"{chromosome}\tsource\t{kind}\t{start}\t{end}\t.\t{strand}\t.\t{attributes}\n"
        for chromosome, kind, start, end, strand, attributes in lines
    )


GTF = gtf(
    ("1", "exon", 1500, 2000, "+", 'gene_id "G1"; gene_name "A";'),
    ("chrX", "exon", 100000, 100500, "-", 'gene_id "B"; havana_gene "no";'),
    ("1", "exon", 101, 300, "+", 'gene_id "G1"; gene_name "A";'),
)
GFF = gtf(
    ("1", "chromosome", 1, 9000, ".", "ID=chromosome:1"),
    ("1", "gene", 101, 2000, "+", "ID=gene:G1;Name=%41;description=a b"),
    ("1", "mRNA", 101, 900, "+", "ID=t1;Parent=gene:G1;Name=A-201"),
    ("X", "ncRNA_gene", 100000, 100500, "-", "ID=gene:B;gene_id=B"),
)


@pytest.mark.parametrize("block_bytes", [32, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [
        BED,
        BED.replace("\t", " "),
        BED.replace("\t0\t", "\t"),
        BED.replace("\n", "\t1\t2\t0\t2\t10,20,\t0,30,\n"),
        'browser position chr1:1-9\ntrack name="a b" x=1\n' + BED.replace("\n", "\ntrack a=b\n", 1),
        "#chrom\tstart\tend\tname\tscore\tstrand\n" + BED,
        "chrom\tchromStart\tchromEnd\tname\tscore\tstrand\n" + BED,
        "Our genes\n" + BED,
        "#!genome-build 1\n" + GTF,
        f"##gff-version 3\n{GFF}###\n##FASTA\n>1\nACGT\n",
        "ensembl_gene_id,symbol,chr,start,end,strand\nG1,A,1,101,2000,1\nG2,B,x,1e+05,100500,-1\n",
        "Gene name;Chromosome/scaffold name;Gene start (bp);Gene end (bp);Strand\n"
        "A;1;101;2.000;+\nB;X;100.000;100.500;-\n",
        '"","seqnames","start","end","width","strand"\n'
        '"A","chr1",101,2000,1900,"+"\n"B","chrX",1e5,100500,501,"-"\n',
        "#bin\tname\tchrom\tstrand\ttxStart\ttxEnd\tname2\n"
        "5\tNM_1\tchr1\t+\t100\t2000\tA\n5\tNM_2\tchrX\t-\t99999\t100500\tB\n",
        GENES,
    ],
)
def test_every_format_counts_from_one_with_both_ends(read, monkeypatch, text, block_bytes):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes)
    assert read(text, "regions").text == GENES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BIM, "rs1,1,101,101,\nrs2,23,300,300,\n"),
        ("1 7 0 101 A G\n1 8 0 300 C T\n", "7,1,101,101,\n8,1,300,300,\n"),
        ("#CHROM POS ID REF\n1 101 rs1 A\n2 7 rs2 C\n", "rs1,1,101,101,\nrs2,2,7,7,\n"),
        ("IlmnID,Name,CHR,MAPINFO,Strand,Symbol\ncg1,x,1,101,R,A\n", "cg1,1,101,101,-\n"),
        ("chr1\t0\t200\nchr2\t5\t9\n", "chr1:0-200,1,1,200,\nchr2:5-9,2,6,9,\n"),
        ("chr1\t0\t200\t.\t0\t.\t5.2\t-1\t3\t50\n", "chr1:0-200,1,1,200,\n"),
        ("1\t0\t200\t7157\n2\t0\t200\t7157\n", "7157,1,1,200,\n7157,2,1,200,\n"),
    ],
)
def test_points_and_regions_without_names(read, text, expected):
    assert read(text, "regions").text == HEADER + expected


def test_the_name_can_be_chosen(read):
    assert read(GTF, "regions", group_column="gene_id").rows[1][0] == "G1"
    assert read("id,symbol,chr,pos\nG1,A,1,5\n", "regions", group_column="id").rows[1][0] == "G1"


def test_distant_copies_under_one_id_are_reported(read):
    copies = gtf(*(("1", "exon", at, at + 80, "+", 'gene_id "MIR1";') for at in (1, 9_000_000)))
    assert '"MIR1"' in read(copies, "regions").warnings["long_genes"]


def test_rows_without_a_place_or_a_name_are_reported(read):
    result = read("snp,chr,pos\nrs1,1,5\nrs2,0,0\nrs3,,\n,1,9\n", "regions")
    assert result.text == HEADER + "rs1,1,5,5,\n"
    assert '"rs2", "rs3"' in result.warnings["unplaced"]
    assert "line 5" in result.warnings["unnamed"]


def test_a_table_in_the_order_of_a_bed_says_how_it_was_counted(read):
    result = read("chr,start,end,gene\n1,101,2000,A\n", "regions")
    assert result.text == HEADER + "A,1,101,2000,\n"
    assert "chromStart" in result.warnings["start_guessed"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gene,chr,start,end\nA,1,9,5\n", "bad_region: lab.csv, line 2"),
        ("gene,chr,start,end\nA,1,0,5\n", "bad_region"),
        ("gene,chr,start,end\nA,1,1,5\nB,1,1.5,5\n", "not_a_position: lab.csv, line 3"),
        ("gene,chr,start,end\nA,1,NA,NA\n", "no_regions"),
        ("A chr1 1 5\nB chr2 4 9\n", "no_positions"),
        ("79501 1 69091 70008 + A\n643837 1 762971 794826 - B\n", "no_positions"),
        ("feature,group\ncg1,A\n", "no_positions"),
        (BED * 2 + "chr2\t100", "short_row"),
        ("chr1\t10\t2x\tZ\t0\t+\n" + BED * 2, "not_a_position: lab.csv, line 1"),
        (gtf(("1", "match", 1, 9, "+", "ID=a")), "no_regions"),
    ],
)
def test_faulty_regions_are_refused(refusal, text, expected):
    assert refusal(text, "regions").startswith(expected)


@pytest.mark.parametrize("kind", ["groups", "gene_sets"])
@pytest.mark.parametrize("text", [BED, GTF, GFF, BIM, "chr,start,end,gene\n1,5,9,A\n"])
def test_positions_uploaded_as_a_map_are_sent_to_their_kind(refusal, text, kind):
    assert "kind=regions" in refusal(text, kind)


def test_accessions_are_named_as_chromosomes_but_scaffolds_are_not(read):
    lines = [
        "NC_9.1 RefSeq region 1 99 . + . Name=2L;chromosome=2L;genome=chromosome",
        "NC_9.1 RefSeq gene 5 9 . + . Name=A",
        "NT_9.1 RefSeq region 1 99 . + . Name=2L;chromosome=2L;genome=genomic",
        "NT_9.1 RefSeq gene 5 9 . + . Name=B",
        "NC_000023.11 RefSeq gene 5 9 . + . Name=C",
    ]
    rows = read("\n".join(lines).replace(" ", "\t"), "regions").rows[1:]
    assert [row[:2] for row in rows] == [["A", "2L"], ["B", "NT_9.1"], ["C", "X"]]
